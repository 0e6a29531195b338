"""A params file, expanded into jobs: one notebook with one set of parameters each."""

import itertools
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from arlhad.config import Settings, describe
from arlhad.errors import InputError, unknown
from arlhad.io.storage import digest
from arlhad.notebook import like
from arlhad.runs.folder import EXECUTED, slug
from arlhad.sweep.notebooks import Notebook, find_notebook

STAGE = "stage:"
MAX_JOBS = 100_000


class Grid(BaseModel):
    model_config = ConfigDict(extra="forbid")
    parameters: dict[str, Any] = {}
    grid: dict[str, list[Any]] = {}


class Stage(Grid):
    notebook: str
    name: str | None = None


class ParamsFile(Grid):
    """Its own `parameters` and `grid` go to every stage that trains, unless the stage sets them."""

    stages: list[Stage] = Field(min_length=1)
    output_dir: str | None = None
    jobs: int = Field(default=1, ge=1)
    slurm: dict[str, Any] = {}


@dataclass
class Job:
    notebook: Notebook
    passed: dict[str, Any]  # what papermill is given
    settings: Any  # checked, if the notebook takes Settings or RetrainSettings
    output_dir: Path
    plan: str
    needs: Job | None = None  # the job whose folder is this one's `model`
    varied: list[str] = field(default_factory=list)

    @property
    def parameters(self) -> dict[str, Any]:
        return self.notebook.defaults | self.passed | (self.settings.model_dump() if self.settings else {})

    def file(self, suffix: str) -> Path:
        """Its state (.json) or its executed notebook (.ipynb)."""
        named = (
            slug("+".join(Path(str(part)).name for part in _as_list(self.parameters[name])))
            for name in ("dataset", "method", "seed")
            if name in self.parameters
        )
        passed = {name: value for name, value in self.passed.items() if name != "output_dir"}
        key = digest([self.notebook.path.name, passed, self.needs and self.needs.file("").name])[:10]
        return (
            self.output_dir / EXECUTED / self.plan / f"{'_'.join([slug(self.notebook.path.stem), *named, key])}{suffix}"
        )

    def __str__(self) -> str:
        given = self.parameters
        shown = dict.fromkeys(n for n in ["dataset", "method", *self.varied, "seed"] if n in given)
        return " ".join([self.notebook.path.stem, *(f"{name}={given[name]}" for name in shown)])


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@dataclass
class Plan:
    name: str
    output_dir: Path
    waves: list[list[Job]]  # a wave starts when the one before has ended
    reports: list[Job]
    jobs_at_once: int
    slurm: dict[str, Any]

    @property
    def jobs(self) -> list[Job]:
        return [job for wave in self.waves for job in wave]


def read_plan(path: Path, output_dir: str | None = None, overrides: dict[str, Any] | None = None) -> Plan:
    """Reads and checks a params file. `overrides` replace a parameter in each stage that takes it."""
    try:
        spec = ParamsFile.model_validate(yaml.load(path.read_bytes(), _Loader))
        return _expand(spec, path, output_dir, overrides or {})
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}.") from None
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from None


def one_job(notebook: str, parameters: dict[str, Any], output_dir: str) -> Job:
    """A notebook of ours as a command runs it."""
    plan = Plan(notebook, Path(parameters.pop("output_dir", output_dir)).expanduser(), [], [], 1, {})
    return _job(Notebook.read(find_notebook(notebook, Path("params/any"))), parameters, plan, {}, {})


def _expand(spec: ParamsFile, path: Path, output_dir: str | None, overrides: dict[str, Any]) -> Plan:
    folder = os.path.expandvars(output_dir or spec.output_dir or f"outputs/runs/{path.stem}")
    if "$" in folder:
        raise InputError(f"output_dir is {folder}, but that variable is not set.")
    plan = Plan(path.stem, Path(folder).expanduser(), [[]], [], spec.jobs, dict(spec.slurm))
    if plan.slurm:
        from arlhad.sweep.resources import checked

        plan.slurm = checked(plan.slurm)
    named: dict[str, list[Job]] = {}
    unused = set(overrides)
    for number, stage in enumerate(spec.stages, 1):
        notebook = Notebook.read(find_notebook(stage.notebook, path))
        taken = {
            k: v for k, v in overrides.items() if k in {*notebook.defaults, *getattr(notebook.kind, "model_fields", ())}
        }
        unused -= set(taken)
        axes: dict[str, list[Any]] = {}
        for level in [spec, stage] if notebook.trains else [stage]:
            axes |= {name: [value] for name, value in level.parameters.items()} | level.grid
        axes |= {name: [value] for name, value in taken.items()}
        try:
            jobs = [_job(notebook, point, plan, named, axes) for point in _points(axes)]
        except InputError as error:
            raise InputError(f"stage {number} ({stage.notebook}): {error}") from None
        named[stage.name or ""] = jobs
        if not notebook.trains:
            plan.reports += jobs
        elif any(job.needs is other for job in jobs if job.needs for other in plan.waves[-1]):
            plan.waves.append(jobs)
        else:
            plan.waves[-1] += jobs
    if unused:
        raise InputError(f"No stage takes the parameter {min(unused)!r}.")
    if not plan.reports and any(job.notebook.kind is Settings for job in plan.jobs):
        plan.reports = [_job(Notebook.read(find_notebook("04_analysis", path)), {}, plan, {}, {})]
    return plan


def _points(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    size = 1
    for name, values in axes.items():
        if not values or len(set(map(repr, values))) < len(values):
            raise InputError(f"the grid's list for {name} is empty or repeats a value.")
        if (size := size * len(values)) > MAX_JOBS:
            raise InputError(f"the grid has over {MAX_JOBS:,} runs.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _job(notebook: Notebook, point: dict[str, Any], plan: Plan, named: dict, axes: dict) -> Job:
    fields = notebook.kind.model_fields if notebook.kind else {}
    if "output_dir" in point:
        raise InputError("output_dir belongs at the top of the file, beside stages.")
    ours: dict[str, Any] = {"output_dir": str(plan.output_dir), "save_model": False}
    passed = {k: v for k, v in ours.items() if k in fields or k in notebook.defaults} | point
    for name in passed.keys() - fields.keys():
        if name not in notebook.defaults:
            raise unknown("parameter", name, {*notebook.defaults, *fields})
        default = notebook.defaults[name]
        untyped = default is None or isinstance(default, list | dict)
        passed[name] = _typed(passed[name]) if untyped else like(default, name, passed[name])
    settings = None
    if notebook.kind:
        settings = notebook.kind.check({k: v for k, v in (notebook.defaults | passed).items() if k in fields})
        passed |= settings.model_dump(mode="json", include=set(passed))
    if notebook.methods and "method" in point and passed["method"] not in notebook.methods:
        raise unknown("method", passed["method"], notebook.methods)
    needs = None
    if str(passed.get("model")).startswith(STAGE):
        earlier = named.get(passed["model"].removeprefix(STAGE), [])
        if len(earlier) != 1:
            raise InputError(f"model is {passed['model']!r}, which must name an earlier stage of one run.")
        needs = earlier[0]
    return Job(
        notebook, passed, settings, plan.output_dir, plan.name, needs, [name for name in axes if len(axes[name]) > 1]
    )


class _Loader(yaml.BaseLoader):
    """Reads each value as text, for its parameter to give it a type: YAML makes 7 of 007 and text of 2e-5."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"{twice[0]} is set twice in the block at line {node.start_mark.line + 1}.")
        return super().construct_mapping(node, deep)


def _typed(value: Any) -> Any:
    """For a value with no declared type: a number, true or false if JSON reads it so, and else text."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    try:
        return json.loads(value)
    except ValueError, TypeError:
        return value
