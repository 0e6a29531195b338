"""The parameters, checked once. `docs/parameters.md` explains each."""

import dataclasses
import os
import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from arlhad.errors import InputError, unknown
from arlhad.io.storage import locate

Cleaning = Literal["none", "emoji", "ramponi", "stormfront", "reddit", "hatebert"]
OWN_DATA = ("text_column", "label_column", "positive", "negative", "ignore", "id_column", "split_column", "split_by",
            "group_column", "keep_columns", "sheet")  # fmt: skip
READING = (*OWN_DATA, "encoding", "quoted", "cleaning", "folds", "fold")  # these shape a corpus


def listed(value: Any) -> list[str]:
    """`-p` passes no lists, so "a,b" stands for one."""
    values = [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value
    return [str(v).strip() for v in (values if isinstance(values, list | tuple | set) else [values])]


def _words(value: Any) -> Any:
    """A list's name, a file, or the words themselves. An inner list holds the forms of one word."""
    if isinstance(value, str) and ("," not in value or locate(value).exists()):
        return value
    return [", ".join(listed(entry)) for entry in (listed(value) if isinstance(value, str) else value)]


def sources(value: Any) -> Any:
    """One corpus, or a list of them for a pool."""
    if isinstance(value, str) and "," in value and not locate(value).exists():
        value = listed(value)
    if isinstance(value, list | tuple) and not value:
        raise InputError("dataset is an empty list. Name at least one corpus.")
    return (
        [os.fspath(v) if isinstance(v, os.PathLike) else v for v in value] if isinstance(value, list | tuple) else value
    )


def _threshold(value: Any) -> float | str:
    found = re.fullmatch(r"(?:(precision|recall|fpr) *[=:] *)?(\d*\.?\d+(?:e-\d+)?)", str(value).strip().lower())
    if not found or not 0 < float(found[2]) < 1:
        raise ValueError("Give a number between 0 and 1, or a target such as precision=0.9, recall=0.7 or fpr=0.01")
    return f"{found[1]}={float(found[2])}" if found[1] else float(found[2])


Names = Annotated[list[str], BeforeValidator(listed)]
Threshold = Annotated[float | str, BeforeValidator(_threshold)]
Words = Annotated[str | list[str], BeforeValidator(_words)]
Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(gt=0, lt=1)]


class Parameters(BaseModel):
    """What fine-tuning and retraining share."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, str_min_length=1)

    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: Count = 3
    max_length: int = Field(default=128, ge=3, le=8192)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    text_column: str | None = None
    encoding: str = "utf-8"
    quoted: bool = True
    sheet: str | None = None
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    output_dir: str = "outputs/runs"

    @field_validator("*", mode="before")
    @classmethod
    def _paths_as_text(cls, value: Any) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        return os.path.expanduser(value) if isinstance(value, str) and value.startswith("~/") else value

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        """Like the constructor, but a wrong value is an `InputError` that names it."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown("parameter", name, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(describe(error)) from None


class Settings(Parameters):
    """One fine-tuning run. A method's own options are fields of the method."""

    dataset: Annotated[str | list[str], BeforeValidator(sources)] = "stormfront"
    method: str = "rw"
    learning_rate: Rate | None = None
    batch_size: Count = 64
    micro_batch: Count | None = None
    schedule: Literal["constant", "linear"] = "constant"
    select: Literal["best", "last"] = "best"
    patience: Count | None = None
    frozen_layers: Annotated[int, Field(ge=0)] | None = None
    train_on_validation: bool = False
    long_texts: Literal["windows", "cut"] = "windows"
    window: Annotated[int, Field(ge=4)] | None = None
    threshold: Threshold = 0.5
    threshold_on: str | None = None
    checkpoint_every: Count | None = None
    cuda_graphs: bool = False

    label_column: str | None = None
    positive: Names | None = None
    negative: Names | None = None
    ignore: Names | None = None
    id_column: str | None = None
    split_column: str | None = None
    split_by: str | None = None
    keep_columns: Names = []
    folds: Annotated[int, Field(ge=3, le=100)] | None = None
    fold: int = Field(default=0, ge=0)
    cleaning: Cleaning | None = None

    words: Words | None = None
    identity_words: Words | None = None
    group_column: str | None = None
    evaluate_on: Names = []
    save_model: bool = True

    def model_post_init(self, _: Any) -> None:
        if self.fold >= (self.folds or 1):
            raise ValueError(f"fold {self.fold} needs folds above {self.fold}: folds are counted from 0")
        if self.train_on_validation and self.select == "best":
            raise ValueError("train_on_validation leaves nothing to choose an epoch on: set select to 'last'")
        if self.train_on_validation and isinstance(self.threshold, str) and not self.threshold_on:
            raise ValueError("train_on_validation leaves nothing to set a threshold on: give it as a number")
        if self.patience and self.select == "last":
            raise ValueError("patience stops after the best epoch: set select to 'best'")


class RetrainSettings(Parameters):
    """One masked-LM retraining. The defaults are those of transformers' masked-LM example."""

    model: str = "google/bert_uncased_L-2_H-128_A-2"
    texts: str = "banned-reddit"
    max_length: int = Field(default=512, ge=3, le=8192)
    learning_rate: Rate = 5e-5
    batch_size: Count = 8
    max_steps: Count | None = None
    mask_probability: Rate = 0.15
    held_out: Rate = 0.05
    checkpoint_every: Count = 500
    dumps: str | None = None
    communities: str | None = None
    until: date = date(2017, 3, 31)

    def model_post_init(self, _: Any) -> None:
        if self.dumps and self.texts == "banned-reddit":
            raise ValueError("with dumps, set texts to the folder that RAL-E is to be built in")


def convert(kind: Any, name: str, value: Any) -> Any:
    """`value` as a `kind`: papermill passes `false` and `2e-5` as strings. 2.5 may stand for an int."""
    try:
        return TypeAdapter(int | float if kind is int else kind).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{name}: {error.errors()[0]['msg']}, not {value!r}.") from None


def check_options(method: Any) -> None:
    """Converts each field of a method that is declared as a number or a truth value."""
    plain = (bool, int, float)
    for field in dataclasses.fields(method):
        kind: Any = {k.__name__: k for k in plain}.get(str(field.type), field.type)
        value = getattr(method, field.name)
        if isinstance(value, str | int | float) and (
            kind in plain or get_args(kind) in [(k, type(None)) for k in plain]
        ):
            setattr(method, field.name, convert(kind, field.name, value))


def describe(error: ValidationError) -> str:
    """Pydantic's complaints as sentences that name the parameter and the value."""
    return " ".join(
        f"{'.'.join(map(str, e['loc']))}: {e['msg'].removeprefix('Value error, ')}"
        + ("." if e["type"] == "missing" else f", not {e['input']!r}.")
        if e["loc"]
        else f"{e['msg'].removeprefix('Value error, ')}."
        for e in error.errors()
    )
