"""What every group of settings has in common."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ..support.errors import InputError


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


SectionType = TypeVar("SectionType", bound=BaseModel)


def validate(model: type[SectionType], values: dict[str, Any], prefix: str = "") -> SectionType:
    """Build a section, or name the first wrong key and what it takes."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        path = [part for part in problem["loc"] if isinstance(part, str)]
        key = prefix + ".".join(path)
        if problem["type"] == "extra_forbidden":
            for name in model.model_fields:
                if name != path[0] and path[-1] in _keys_beside(model, [name, ""]):
                    raise InputError(f"There is no setting {key}. Try {name}.{path[-1]}.") from None
            known = ", ".join(_keys_beside(model, path)) or "none"
            raise InputError(f"There is no setting {key}. The keys here are: {known}.") from None
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not path:
            raise InputError(f"{reason}.") from None
        given = repr(problem["input"])[:80]
        raise InputError(f"{key} cannot be {given}: {reason[0].lower()}{reason[1:]}.") from None


def _keys_beside(model: Any, path: list[str]) -> list[str]:
    for part in path[:-1]:
        model = model.model_fields[part].annotation
    return sorted(getattr(model, "model_fields", ()))
