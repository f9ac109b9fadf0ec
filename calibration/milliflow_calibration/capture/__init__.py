"""Recording a radar and a camera together."""
