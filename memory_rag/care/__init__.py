"""Care of a store: forgetting, checking, converting, exporting and importing."""
