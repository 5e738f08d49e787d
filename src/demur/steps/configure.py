"""Compose conf/ with params.yaml or with command-line overrides, and validate the result."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from demur.config_base import flatten
from demur.errors import InputError, explain
from demur.serving.reading import Columns
from demur.steps.config import Config, InputsConfig, PolicyConfig
from demur.steps.typed_names import named_in_overrides, named_in_yaml, quoted, require_quotes

PATH_KEYS = ("model", "receipts")
TYPED_KEYS = {
    *(f"policy.{name}" for name in PolicyConfig.model_fields),
    *(f"inputs.{name}" for name in InputsConfig.model_fields if name not in PATH_KEYS),
    *(f"inputs.columns.{name}" for name in Columns.model_fields),
}


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except OverrideParseException as error:
        key, _, value = str(error.override).partition("=")
        example = f"['{value[1:-1]}']" if value[:1] == "[" else f"'{value}'"
        raise InputError(
            f"{place}: {error.override!r} cannot be read. Put each name with spaces, accents or "
            f'brackets in single quotes, and the whole in double quotes: "{key}={example}"'
        ) from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        cause = " ".join(str(error).split("Config search path")[0].split("See https")[0].split())
        raise InputError(f"{place}: {cause or error.__cause__}") from None
    except ValidationError as error:
        raise InputError(f"{place}: {explain(error)}") from None


def _compose(conf: Path, overrides: Sequence[str]) -> DictConfig:
    with initialize_config_dir(str(conf.resolve()), version_base="1.3"):
        return compose("config", list(overrides))


def _plain(config: Any, resolve: bool = False) -> Any:
    return OmegaConf.to_container(config, resolve=resolve)


def _check_keys(keys: Sequence[str], known: Sequence[str], place: str) -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1, cutoff=0.5)
            close = [name for name in known if name.endswith(f".{key}")] or close
            hint = f"Did you mean {close[0]}?" if close else "docs/config.md lists the keys."
            if any(name.startswith(f"{key}.") for name in known):
                hint = f"It holds keys of its own. An option such as by_source goes in use.{key}."
            if key in TYPED_KEYS:
                hint = "This project's conf/ is older than the option. Run `demur upgrade`."
            if key in ("engine.address", "engine.workers"):
                hint = "It is one only with the engine dask."
            raise InputError(f"{place}: {key} is not a config key. {hint}")


def _validate(config: Any, named: dict[str, Any], **paths: Any) -> Config:
    """Keys still at ??? were given nowhere, and take the default of their type."""
    sections = _plain(config, resolve=True)
    for name, section in sections.items():
        if isinstance(section, dict):
            sections[name] = {key: value for key, value in section.items() if value != "???"}
    sections["inputs"] |= paths
    for key, value in named.items():
        section, name = key.split(".")
        sections[section][name] = value
    return Config.model_validate(sections)


def from_params(conf: Path, params: Path) -> Config:
    """params.yaml holds the two paths, the group options under `use`, and any overrides."""
    with _reading(f"{params} with {conf}/"):
        chosen = _plain(OmegaConf.load(params))
        if not isinstance(chosen, dict) or not isinstance(use := chosen.pop("use", {}), dict):
            raise InputError(f"{params} and its `use` must hold keys and values.")
        named = named_in_yaml(params.read_text("utf-8"))
        for section, name in (key.split(".") for key in named):
            chosen[section][name] = None
        _check_keys(list(use), _groups(conf), f"{params}, under use")
        composed = _compose(conf, [f"{group}={option}" for group, option in use.items()])
        _check_keys(list(flatten(chosen)), [*flatten(_plain(composed)), *PATH_KEYS], str(params))
        paths = {key: chosen.pop(key, None) for key in PATH_KEYS}
        if None in paths.values():
            raise InputError(f"{params} needs the paths `model` and `receipts`. Set them both.")
        config = _validate(OmegaConf.merge(composed, chosen), named, **paths)
        for path in (params, conf / "config.yaml", *sorted(conf.glob("*/*.yaml"))):
            group = "" if path.parent in (conf, params.parent) else path.parent.name
            require_quotes(path.read_text("utf-8-sig"), config, path, group)
        return config


def from_overrides(conf: Path, overrides: Sequence[str], predictions: Path) -> Config:
    with _reading("The overrides"):
        for override in overrides:
            if "=" not in override:
                raise InputError(f"{override!r} is not an override. Write it as key=value.")
        named, overrides = named_in_overrides([each.lstrip("+") for each in overrides])
        overrides = [quoted(override) for override in overrides]
        keys, groups = [override.split("=")[0] for override in overrides], _groups(conf)
        options = [each for each, key in zip(overrides, keys, strict=True) if key in groups]
        try:
            composed = _compose(conf, overrides)
        except HydraException:
            # For a mistyped key Hydra would suggest adding it.
            _check_keys(keys, [*flatten(_plain(_compose(conf, options))), *groups], "The overrides")
            raise
        config = _validate(composed, named, **dict.fromkeys(PATH_KEYS, str(predictions)))
        for key, value in (override.split("=", 1) for override in overrides):
            if value.startswith(("[", "{")):
                section, _, name = key.rpartition(".")
                with suppress(yaml.YAMLError):  # Hydra's grammar is wider than YAML's
                    require_quotes(f"{name}: {value}", config, "The overrides", section)
        return config


def _groups(conf: Path) -> list[str]:
    return sorted(path.name for path in conf.iterdir() if path.is_dir())
