"""`python -m otel_attribution.schemas.json_schemas schemas` writes the JSON Schemas."""

import json
from pathlib import Path

import click
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from otel_attribution.schemas.episode import Episode
from otel_attribution.schemas.graph import ErrorGraph
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.report import Report

FORMATS: dict[str, type] = {
    "episode": Episode,
    "report": Report,
    "label": Label,
    "graph": ErrorGraph,
}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # A title would only repeat the field's name.


def schema_files() -> dict[str, str]:
    """Each file's text, by its name."""
    files = {}
    for name, model in FORMATS.items():
        schema = TypeAdapter(model).json_schema(schema_generator=_Generator)
        document = {"$schema": _Generator.schema_dialect, **schema}
        files[f"{name}.schema.json"] = json.dumps(document, indent=2) + "\n"
    return files


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def write(folder: Path) -> None:
    """Write the JSON Schemas of episodes, reports, labels and graphs to FOLDER."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    write()
