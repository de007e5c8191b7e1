"""kv_local: slots whose keys are the states of a question's own tokens."""
