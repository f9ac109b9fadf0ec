"""What the files of CMU's BVH conversion do not say (github.com/una-dinosauria/cmu-mocap)."""

import re
from pathlib import Path

INDEX = "cmu-mocap-index-text.txt"
CLIP_NAME = r"(\d{2,3})_\d{2}"
"""The subject and the trial."""

CAPTURED_AT_60_HZ = frozenset({33, 34, 42, 60, 61, 62, 74, 75, 77, 79, 80, 87, 88, 89, 141, 143})
"""Every file says 120 Hz. So does CMU for 141 and 143, whose jumps would then fall at over 4 g."""

COPIES = frozenset({63, 73, 84, 102, 103, 105, 106, 117, 121, 122, 123, 139})
"""Subjects whose clips repeat another's, and so could put one person on both sides of a split."""

_SHIPPED_TRIALS = """
2:1-10 3:1-4 6:1-15 7:1-9,11 8:1-11 9:1-9,11-12 10:1-6 11:1 12:1-3 13:1-42 14:1-35,37 15:1,6-10
16:1-58 17:1-10 18:1-14 19:1-14 20:2-8,11-13 21:2-8,10-13 22:1-11,13,15-18,20-25 23:1-6,8-13,15-25
26:1-2,9-11 27:1-2,6 28:5 29:1-2,7 30:1,7 31:1,5 32:1-3,7 33:1-2 34:1-2 35:1-26,28-34 36:1-12 37:1
38:1-3 39:1-3,5-14 40:2-11 41:2-11 42:1 45:1 46:1 47:1 49:1-5,18-20 56:1-6,8 62:1-25 64:1-12,14-30
69:1-75 70:1-13 74:1-3,5-7,9-20 75:1-20 76:1-6,8-11 77:1-15,19-34 78:1-10,12-35
79:1-4,6-46,48,50-59,61,63-76,78-96 80:1-48,50,52-53,55-62,64-73 81:1-11,17-18 82:6-17 83:1-67
86:1,5,9-11,13-15 90:12-13,16-18 91:1-62 104:2-17,19-20,22-37,39-57 107:1-14 108:1-28
111:1-2,4,9-11,13-20,22-38,40-41 113:1-3,5-29 114:1,3-10,12-16 115:1-10 118:1-32 120:1,3-4,8-18,22
124:1-2,4-5,7-13 127:1-38 128:1-10 132:1-12,14-15,17-56 133:1-26 135:1-11 136:1-33 137:13-42
138:2-30,32-53,55 140:6-7 141:1-11,13-34 142:1-22 143:1-33,36-42 144:3-34
"""
SHIPPED = frozenset(
    f"{int(subject):02}_{trial:02}"
    for subject, spans in (entry.split(":") for entry in _SHIPPED_TRIALS.split())
    for span in spans.split(",")
    for trial in range(int(span.split("-")[0]), int(span.split("-")[-1]) + 1)
)
"""The clips that the shipped models learnt from: little dance, acrobatics, climbing or swimming."""


def read_descriptions(path: Path) -> dict[str, str]:
    """By clip, from `INDEX`. Its other lines are titles and remarks."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return dict(re.findall(r"^(\d+_\d+)[ \t]+(.*)$", text, re.MULTILINE))
