"""A job: what to optimize and how. Its fields are the flags, the keys of a job file and the flow's form."""

import difflib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tvmflow.compiler.options import CompileOptions
from tvmflow.ops.accuracy.goal import OWN, Goal, GoalText, Metric
from tvmflow.ops.naming import default_name
from tvmflow.ops.promotion.options import PromotionOptions
from tvmflow.ops.retuning.options import RetuningOptions
from tvmflow.ops.shapes import Dims, Shapes, StatePairs
from tvmflow.ops.spelling import FLAGS, KEYS, Spelling
from tvmflow.support.errors import InputError
from tvmflow.support.fields import File, Folder, Location, Metavar, as_meant, parts
from tvmflow.support.files import slug
from tvmflow.targets.options import TargetOptions
from tvmflow.tuning.options import Duration, OnMissing, Options

_OTHER_SPELLINGS = {
    "shapes": "shape",
    "dims": "dim",
    "dim_ranges": "dim_range",
    "input_names": "input_name",
    "output_names": "output_name",
    "json": "print_json",
}


def _printable(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise ValueError(f"{text!r} holds a control character")
    # A name finds its champion, so two that look alike must be equal.
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", text))


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), AfterValidator(_printable)
]
Tensors = Annotated[tuple[str, ...], Metavar("TENSOR")]


class ModelOptions(BaseModel):
    """What may differ between the models of one job."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    shape: Shapes = Field({}, description="An input's shape, such as x=1,3,224,224. Each further one adds a bucket.")
    dim: Dims = Field({}, description="Values of a symbolic dimension, one bucket each, such as length=64,128.")
    input_name: Tensors = Field((), description="Cut the graph: make this tensor an input.")
    output_name: Tensors = Field((), description="Cut the graph: make this tensor an output.")
    state: StatePairs = Field(
        {}, description="An output, and the input that it feeds in a stream's next step. Exporters' caches need none."
    )
    sample: File | None = Field(None, description="An .npz file of real inputs to verify and time on.")
    include: tuple[File, ...] = Field((), description="A file or folder to keep in the bundle, such as a tokenizer.")
    rtol: float | None = Field(
        None, ge=0, description="Allowed error as a fraction of an output's largest value. Default: 1e-4 for float32."
    )
    atol: float | None = Field(None, ge=0, description="Allowed absolute error. Default: 1e-7 for float32.")
    accuracy: GoalText | None = Field(
        None, description="Use fewer bits where this goal allows: snr=25, cosine=0.999 or top1=0.99. Needs data."
    )
    data: Folder | None = Field(None, description="A folder of .npz files of real inputs, for the accuracy goal.")
    name: Name | None = Field(None, description="The name in the store and in MLflow. Default: from the model's path.")
    out: Folder | None = Field(None, description="A folder to copy the bundle to.")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return {"model": data} if isinstance(data, str | Path) else data
        fields: dict[str, Any] = {}
        for key, value in data.items():
            name = field_name(key)
            if name not in cls.model_fields:
                if name in Job.model_fields:
                    raise ValueError(f"{key!r} holds for a whole job, not for one of its models")
                close = difflib.get_close_matches(name, cls.model_fields, n=1)
                raise ValueError(f"unknown key {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
            if name in fields:
                raise ValueError(f"{name!r} is given twice")
            fields[name] = value
        # A key left empty keeps its default.
        return {name: as_meant(cls.model_fields[name], value) for name, value in fields.items() if value is not None}

    @property
    def data_files(self) -> list[Path]:
        """What the accuracy goal is measured on: the folder's samples, or else the one `sample`."""
        if not self.data:
            if not self.sample:
                raise InputError("an accuracy goal needs real inputs: give a folder of .npz files with --data")
            return [Path(self.sample)]
        if not (folder := Path(self.data)).is_dir():
            raise InputError(
                f"{folder} is not a folder of .npz files" if folder.exists() else f"no such folder: {folder}"
            )
        if not (files := sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() == ".npz")):
            raise InputError(f"{folder} holds no .npz file")
        return files


class ModelSpec(ModelOptions):
    """One model of a job."""

    model: Location = Field(description="An ONNX or TensorFlow model: a path, s3://bucket/key or hf://owner/repo/path.")
    weight: float = Field(1.0, gt=0, description="How much this model's latency counts in the search.")

    @property
    def label(self) -> str:
        return self.name or default_name(self.model)


class Job(RetuningOptions, PromotionOptions, Options, CompileOptions, TargetOptions, ModelOptions):
    """One model, or several that share their tasks and the search's budget."""

    model: Location | None = Field(None, description=ModelSpec.model_fields["model"].description)
    models: tuple[ModelSpec, ...] = Field(
        (), description="In place of model: several models, each with a weight and its own model options."
    )
    records: tuple[File, ...] = Field((), description="A log of records to use beside the store's.")
    on_missing: OnMissing = Field(
        "default", description="For a task with no record: use its computed default, sample a few trials, or fail."
    )
    print_json: bool = Field(False, description="Have the command print its summary as JSON, alone on standard output.")

    if not TYPE_CHECKING:  # type checkers keep the signature that the fields give

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise InputError(_explain(error, "tvmflow.Job", KEYS)) from None

        # Keeps pydantic from validating through __init__: Prefect's form needs the ValidationError.
        __init__.__pydantic_base_init__ = True

    @field_validator("*", mode="before")
    @classmethod
    def _any_letter_case(cls, value: Any, info: ValidationInfo) -> Any:
        caseless = info.field_name == "strategy" or is_duration(str(info.field_name))
        return value.strip().lower() if caseless and isinstance(value, str) else value

    @field_validator("ops")
    @classmethod
    def _lower_case_ops(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name.lower() for name in names)

    @model_validator(mode="after")
    def _has_models(self) -> Self:
        if self.model and self.models:
            raise ValueError("give either 'model' or 'models', not both")
        if not self.model and not self.models:
            raise ValueError("no model is given")
        labels = Counter(spec.label for spec in self.specs)
        if repeated := next((label for label in labels if labels[label] > 1), None):
            raise ValueError(f"two models are named {repeated!r}; give each its own name")
        return self

    @staticmethod
    def parse(data: Any, where: str = "", spelling: Spelling | None = None) -> "Job":
        """Validate, with the faults on one line. `where` names the file; without it, keys are named as flags."""
        try:
            return Job.model_validate(data)
        except ValidationError as error:
            raise InputError(_explain(error, where, spelling or (KEYS if where else FLAGS))) from None

    def check_files(self) -> None:
        """Refuse local files that are missing, before any work starts."""
        specs = self.specs
        wanted = [("model", s.model) for s in specs] + [("sample", s.sample) for s in specs]
        wanted += [("file to include", path) for spec in specs for path in spec.include]
        for kind, location in wanted + [("log", log) for log in self.records]:
            if location and not (kind == "model" and "://" in location) and not Path(location).exists():
                raise InputError(f"no such {kind}: {location}")
        for spec in specs:
            if spec.accuracy:
                _ = spec.data_files
        for out in (Path(spec.out).absolute() for spec in specs if spec.out):
            nearest = next(path for path in (out, *out.parents) if path.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise InputError(f"cannot copy the bundle to {out}: {nearest} is not a writable folder")

    @property
    def specs(self) -> list[ModelSpec]:
        """The job's models, each with the job's model options as its defaults."""
        shared = {name: getattr(self, name) for name in ModelOptions.model_fields}
        if self.model:
            return [ModelSpec(model=self.model, **shared)]
        specs = []
        for spec in self.models:
            folder = self.out and str(Path(self.out) / slug(spec.label))
            own = spec.model_dump(exclude_defaults=True)
            specs.append(ModelSpec(**shared | {"name": None, "out": folder} | own))
        return specs

    @property
    def label(self) -> str:
        return self.name or " + ".join(spec.label for spec in self.specs)

    @property
    def searches(self) -> bool:
        return 0 not in (self.trials, self.budget)

    @property
    def options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.model_fields})

    @property
    def compile_options(self) -> CompileOptions:
        return CompileOptions(**{name: getattr(self, name) for name in CompileOptions.model_fields})


def goals_of(models: Sequence[ModelOptions], metric: Metric | None = None) -> list[Goal | None]:
    goals = [Goal.of(model.accuracy, metric) if model.accuracy else None for model in models]
    if metric is not None and not any(goal and goal.metric for goal in goals):
        raise InputError(f'a metric needs its least value as the goal, such as accuracy="{OWN}=0.9"')
    return goals


def field_name(key: object) -> str:
    """The field that a job file's key stands for: `--Input-Name` is `input_name`."""
    name = re.sub(r"[-\s]", "_", str(key).strip().lstrip("-").lower())
    return _OTHER_SPELLINGS.get(name, name)


def is_duration(field: str) -> bool:
    return get_args(Duration)[1] in parts(Job.model_fields[field])


def _explain(error: ValidationError, where: str, spelling: Spelling) -> str:
    faults = []
    for fault in error.errors():
        message = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if fault["type"] not in ("value_error", "missing"):
            message += f", not {str(fault['input'])[:80]!r}"
        keys = [str(part) for part in fault["loc"]]
        field, message = next((key for key in reversed(keys) if not key.isdigit()), ""), spelling.rewrite(message)
        place = (
            ".".join(keys)
            if spelling.kind == "keys" and not spelling.is_flag(field)
            else field and spelling.name(field)
        )
        faults.append(f"{place}: {message}" if place else message)
    return (f"{where}: " if where else "") + "; ".join(dict.fromkeys(faults))
