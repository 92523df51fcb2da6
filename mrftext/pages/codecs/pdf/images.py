"""The images that a page shows, found by following its content streams."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import pikepdf
from pikepdf import AnnotationFlag, Array, Dictionary, Matrix, Name, Object, Stream

from .optional_content import OptionalContent

_OPERATORS = "q Q cm gs Do BI ID EI scn BMC BDC EMC"
_NOT_SHOWN = int(AnnotationFlag.hidden | AnnotationFlag.no_view)
_Instruction = pikepdf.ContentStreamInstruction | pikepdf.ContentStreamInlineImage


@dataclass(frozen=True)
class PlacedImage:
    """An image or an image's mask, at one place on a page.

    Attributes:
        source: The image XObject, or the inline image.
        matrix: Takes the unit square, which the image fills, to the page's coordinates.
    """

    source: Object | pikepdf.PdfInlineImage
    matrix: Matrix

    @property
    def entries(self) -> Object:
        return self.source.obj if isinstance(self.source, pikepdf.PdfInlineImage) else self.source

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows."""
        return int(self.entries.get(Name.Width, 0)), int(self.entries.get(Name.Height, 0))

    @property
    def bits(self) -> int:
        """The depth of one component."""
        return 1 if self.entries.get(Name.ImageMask) else int(self.entries.get(Name.BitsPerComponent, 8))


@dataclass(frozen=True)
class _State:
    """The part of the graphics state that bears on images."""

    matrix: Matrix
    transparent: bool = False


def placed_images(page: pikepdf.Page, optional: OptionalContent) -> list[PlacedImage]:
    """In the order of painting, each followed by its masks. Those that are hidden or fully transparent are left out.

    They may be in the page's content, or in its form XObjects, patterns, soft masks and annotations.
    """
    finder = _Finder(page.obj.get(Name.Resources, Dictionary()), optional)
    images = list(finder.in_content(page.obj, _State(Matrix())))
    for annotation in page.obj.get_list(Name.Annots, []):
        if isinstance(annotation, Dictionary) and optional.shows(annotation.get(Name.OC)):
            images += finder.in_annotation(pikepdf.Annotation(annotation))
    return images


class _Finder:
    def __init__(self, page_resources: Object, optional: OptionalContent) -> None:
        self._optional = optional
        self._page_resources = page_resources
        self._open: list[Object] = []  # the page and the forms that are being followed, outermost first
        self._parsed: dict[tuple[int, int], list[_Instruction]] = {}

    def in_content(self, owner: Object, state: _State) -> Iterator[PlacedImage]:
        if any(owner.objgen == outer.objgen for outer in self._open):  # a form that paints itself
            return
        if owner.objgen not in self._parsed:
            self._parsed[owner.objgen] = list(pikepdf.parse_content_stream(owner, _OPERATORS))
        self._open.append(owner)
        yield from self._follow(self._parsed[owner.objgen], state)
        self._open.pop()

    def in_annotation(self, annotation: pikepdf.Annotation) -> Iterator[PlacedImage]:
        placing = annotation.get_page_content_for_appearance(Name.Appearance, 0, 0, _NOT_SHOWN)
        with pikepdf.new() as scratch:
            steps = pikepdf.parse_content_stream(scratch.make_stream(placing), "cm")
            matrices = [Matrix(*step.operands) for step in steps]
        for matrix in matrices:
            yield from self._in_form(annotation.get_appearance_stream(Name.N), _State(matrix))

    def _follow(self, instructions: list[_Instruction], state: _State) -> Iterator[PlacedImage]:
        initial = state
        saved: list[_State] = []
        marks_shown: list[bool] = []
        for instruction in instructions:
            shown = all(marks_shown) and not state.transparent
            match str(instruction.operator), list(instruction.operands):
                case "q", _:
                    saved.append(state)
                case "Q", _ if saved:
                    state = saved.pop()
                case "cm", operands if _is_matrix(numbers := Array(operands)):
                    state = replace(state, matrix=Matrix(numbers) @ state.matrix)
                case "BDC", [Name.OC, Name() as name]:
                    marks_shown.append(self._optional.shows(self._resource(Name.Properties, name)))
                case "BDC" | "BMC", _:
                    marks_shown.append(True)
                case "EMC", _ if marks_shown:
                    marks_shown.pop()
                case "gs", [Name() as name] if settings := self._resource(Name.ExtGState, name):
                    if Name.ca in settings:
                        state = replace(state, transparent=settings.ca == 0)
                    if isinstance(mask := settings.get(Name.SMask), Dictionary) and all(marks_shown):
                        yield from self._in_form(mask.get(Name.G), _State(state.matrix))
                case "scn", [*_, Name() as name] if shown:  # A pattern is fixed to the space in which its user began.
                    yield from self._in_form(self._resource(Name.Pattern, name), initial)
                case "Do", [*_, Name() as name] if shown:
                    yield from self._in_xobject(name, state)
                case "INLINE IMAGE", [image] if shown:
                    yield PlacedImage(image, state.matrix)

    def _in_xobject(self, name: Name, state: _State) -> Iterator[PlacedImage]:
        xobject = self._resource(Name.XObject, name)
        if not isinstance(xobject, Stream):
            raise ValueError(f"the image or form {name} that the page shows is missing or damaged")
        if not self._optional.shows(xobject.get(Name.OC)):
            return
        if xobject.get(Name.Subtype) == Name.Form:
            yield from self._in_form(xobject, state)
        elif xobject.get(Name.Subtype) == Name.Image:
            for part in xobject, xobject.get(Name.SMask), xobject.get(Name.Mask):
                if isinstance(part, Stream):
                    yield PlacedImage(part, state.matrix)
        elif xobject.get(Name.Subtype) != Name.PS:  # which viewers pass over
            raise ValueError(f"the image or form {name} that the page shows is damaged")

    def _in_form(self, form: Object | None, state: _State) -> Iterator[PlacedImage]:
        if isinstance(form, Stream):
            matrix = Matrix(form.Matrix) if _is_matrix(form.get(Name.Matrix)) else Matrix()
            yield from self.in_content(form, replace(state, matrix=matrix @ state.matrix))

    def _resource(self, kind: Name, name: Name) -> Object | None:
        """As viewers do, look in the enclosing forms and the page for what a form's own resources lack."""
        scopes = [owner.get(Name.Resources) for owner in reversed(self._open)]
        for resources in [*scopes, self._page_resources]:
            named = resources.get(kind) if isinstance(resources, Dictionary) else None
            if isinstance(named, Dictionary) and name in named:
                return named[name]
        return None


def _is_matrix(entry: Object | None) -> bool:
    return isinstance(entry, Array) and len(entry) == 6 and all(isinstance(item, int | Decimal) for item in entry)
