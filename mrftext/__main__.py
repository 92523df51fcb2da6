"""`python -m mrftext`."""

from .cli.app import app

app(prog_name="mrftext")
