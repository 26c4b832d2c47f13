"""From the roles of columns to what the output carries, and what names a row."""

import pyarrow as pa

from nearkin.estimators.encoding.raw_table import RawTable
from nearkin.estimators.encoding.reading import Schema
from nearkin.estimators.encoding.roles import CARRIED_ROLES
from nearkin.estimators.encoding.spelling import is_text
from nearkin.tables.columns import Layout
from nearkin.tables.row_names import RowNames


def completed_layout(schema: Schema, file: Layout | None = None, label: object = None) -> Layout:
    """Return the roles of all columns, with those of the file that the encoder was not given."""
    named = label if isinstance(label, str) and label and label not in schema.roles else None
    file = file or Layout(list(schema.roles), {}, named, [], schema.has_names)
    carried = {
        *file.carried,
        *(name for name, role in schema.roles.items() if role in CARRIED_ROLES),
    }
    return file._replace(
        features={name: schema.widths.get(name, 1) for name in schema.features},
        carried=[name for name in file.columns if name in carried],
    )


def id_names(schema: Schema, table: RawTable) -> RowNames | None:
    """Name the rows by the first column of ids, if there is one."""
    for name in (name for name, role in schema.roles.items() if role == "id"):
        column = table.columns[name]
        if pa.types.is_integer(column.type) or is_text(column.type):
            return RowNames.of(column)
    return None
