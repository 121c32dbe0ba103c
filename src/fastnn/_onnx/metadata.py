"""What an exported model records besides its graph."""

import json
from typing import Any

import onnx

from .._model.file import encode_schema
from .._model.model import Model

PRODUCER = "fastnn"


def entries(model: Model) -> dict[str, str]:
    """JSON lists of names for any reader, and then fastnn's own record."""
    architecture, schema = model.architecture, encode_schema(model.state.schema)
    found = {
        "classes": schema["classes"] and schema["classes"]["values"],
        "columns": schema["columns"],
        "target_columns": schema["target_columns"],
        PRODUCER: {"loss": architecture.loss, "huber_delta": architecture.huber_delta, **schema},
    }
    return {key: json.dumps(value) for key, value in found.items() if value is not None}


def record(proto: onnx.ModelProto) -> dict[str, Any]:
    """fastnn's own record, which is empty for a model from elsewhere."""
    if proto.producer_name != PRODUCER:
        return {}
    # It ends the file, so a file that is cut short between two entries lacks it.
    found = {entry.key: entry.value for entry in proto.metadata_props}
    if PRODUCER not in found:
        raise ValueError("it is cut short, or has lost its metadata; export or copy it again")
    return dict(json.loads(found[PRODUCER]))
