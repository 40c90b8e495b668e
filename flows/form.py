"""A job as Prefect's form shows it.

From pydantic's own schema the model would come last, each optional key would hide behind a "None" tab, and a
budget could not be typed as 10m.
"""

from typing import Annotated, Any

from prefect import get_client
from prefect.runtime import deployment
from pydantic import BeforeValidator, WithJsonSchema

from tvmflow.ops.job import Job, field_name, is_duration
from tvmflow.ops.spelling import FORM
from tvmflow.support.errors import InputError

_FIRST = ("model", "budget", "trials", "threads", "name", "shape", "dim", "input_name", "output_name", "strategy")
# These concern the command, not a run.
_HIDDEN = ("schedule", "print_json")
# Values by name, which may be typed as for their flag, or as JSON.
_NAMED_HELP = {
    "shape": "Each input's shape, such as x=1,3,224,224 mask=1,224. Naming an input again adds a bucket.",
    "dim": "Values of symbolic dimensions, one bucket each, such as length=64,128.",
    "dim_range": "The sizes of dimensions in the general build, such as length=1:512 height=32:1024:32.",
    "state": "Outputs, and the inputs that they feed in a stream's next step, such as hn=h cn=c. Caches need none.",
}
_TEXT_OR_JSON = [{"type": "string", "title": "Text"}, {"type": "object", "title": "JSON"}]


def values(job: Job) -> dict[str, Any]:
    """The job as it is filled into the form."""
    given = job.model_dump(mode="json", exclude_defaults=True, exclude=set(_HIDDEN))
    if job.dim_range:
        given["dim_range"] = "; ".join(job.dim_range)
    return {name: _duration(value) if is_duration(name) else value for name, value in given.items()}


def job_of(parameters: dict[str, Any], deployed: dict[str, Any]) -> Job:
    """A run's job, from its parameters and its deployment's. One that names no model amends the deployment's.

    A schedule from the UI holds only the fields that were filled in, and Prefect puts those in the whole job's place.
    """
    given, base = parameters.get("job"), deployed.get("job")
    if isinstance(given, dict):
        given = _filled_in(given)
        if isinstance(base, dict) and not _names_a_model(given):
            amended = {field_name(name): value for name, value in given.items() if value not in (None, [])}
            given = {field_name(name): value for name, value in _filled_in(base).items()} | amended
    return Job.parse(given, spelling=FORM)


def _form(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    names = [name for name in dict.fromkeys([*_FIRST, *schema["properties"]]) if name in schema["properties"]]
    fields = {
        name: _field(name, schema["properties"][name], definitions) | {"position": position}
        for position, name in enumerate(names)
        if name not in _HIDDEN
    }
    return {key: schema[key] for key in ("type", "title", "description", "required") if key in schema} | {
        "properties": fields
    }


def _field(name: str, schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    field = {key: value for key, value in schema.items() if value is not None}
    kinds = [kind for kind in field.get("anyOf", ()) if kind != {"type": "null"}]
    if len(kinds) == 1:
        del field["anyOf"]
        field |= kinds[0]
    if name in _NAMED_HELP:
        return {"anyOf": _TEXT_OR_JSON, "title": field["title"], "description": _NAMED_HELP[name]}
    if name in Job.model_fields and is_duration(name):
        default = {"default": _duration(field["default"])} if "default" in field else {}
        return {"type": "string", "title": field["title"], "description": field["description"]} | default
    if "description" in field:
        field["description"] = FORM.rewrite(field["description"])
    if reference := field.get("items", {}).get("$ref"):
        field["items"] = _form(definitions[reference.rpartition("/")[2]], definitions)
    return field


def _duration(seconds: float) -> str:
    return f"{seconds:f}".rstrip("0").rstrip(".") + "s"


def _filled_in(given: dict[str, Any]) -> dict[str, Any]:
    """A field that was filled in and cleared again arrives as empty text."""
    return {name: value for name, value in given.items() if value != ""}


def _names_a_model(fields: dict[str, Any]) -> bool:
    return any(value and field_name(name) in ("model", "models") for name, value in fields.items())


def _submitted(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    deployed = {}
    if not _names_a_model(given) and (deployment_id := deployment.id):
        with get_client(sync_client=True) as client:
            deployed = client.read_deployment(deployment_id).parameters
    try:
        return job_of({"job": given}, deployed)
    except InputError as error:
        raise ValueError(str(error)) from None


_schema = Job.model_json_schema()
JobForm = Annotated[Job, BeforeValidator(_submitted), WithJsonSchema(_form(_schema, _schema.get("$defs", {})))]
