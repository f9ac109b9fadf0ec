"""The names in a recording."""

READING = "/milliflow/reading"
QUEUE = "/milliflow/queue"
POINTS = "/milliflow/points"
SWEEP = "/milliflow/sweep"
SWEEP64 = "/milliflow/sweep64"
RESULT_POINTS = "/milliflow/result/points"
RESULT_MARKERS = "/milliflow/result/markers"
RESULT_STATE = "/milliflow/result/state"
TRANSFORM = "/tf"

SENSOR_FRAME = "milliflow_sensor"
ROOM_FRAME = "milliflow_room"

METADATA = "milliflow"
CALIBRATION = "calibration.npy"
