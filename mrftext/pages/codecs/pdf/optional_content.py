"""Which of a document's optional content groups, the layers of a viewer, are on when it is opened."""

import pikepdf
from pikepdf import Array, Dictionary, Name, NamePath, Object


class OptionalContent:
    def __init__(self, document: pikepdf.Pdf) -> None:
        settings = document.Root.get(NamePath.OCProperties.D, Dictionary())
        self._on_by_default = settings.get(Name.BaseState) != Name.OFF
        self._on = {group.objgen: True for group in _groups(settings.get(Name.ON))}
        self._on |= {group.objgen: False for group in _groups(settings.get(Name.OFF))}

    def shows(self, condition: Object | None) -> bool:
        """Whether content is shown whose `/OC` is a group, a membership dictionary or a visibility expression."""
        if isinstance(condition, Array):
            operator, *operands = condition.as_list()
            values = [self.shows(operand) for operand in operands]
            if operator == Name.Not:
                return not all(values)
            return all(values) if operator == Name.And else any(values)
        if not isinstance(condition, Dictionary):
            return True
        if condition.get(Name.Type) == Name.OCMD:
            return self._shows_members(condition)
        if state := condition.get(NamePath.Usage.View.ViewState):
            return state != Name.OFF
        return self._on.get(condition.objgen, self._on_by_default)

    def _shows_members(self, membership: Dictionary) -> bool:
        if Name.VE in membership:
            return self.shows(membership.VE)
        on = [self.shows(group) for group in _groups(membership.get(Name.OCGs))]
        policies = {"/AnyOn": any(on), "/AllOn": all(on), "/AnyOff": not all(on), "/AllOff": not any(on)}
        return not on or policies.get(str(membership.get(Name.P, Name.AnyOn)), True)


def _groups(one_or_many: Object | None) -> list[Object]:
    listed = one_or_many.as_list() if isinstance(one_or_many, Array) else [one_or_many]
    return [group for group in listed if isinstance(group, Dictionary)]
