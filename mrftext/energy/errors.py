"""The error raised for a mistake in a declaration."""


class DeclarationError(ValueError, TypeError):
    """A field, factor or energy was declared wrongly. The message names it and gives the cure."""
