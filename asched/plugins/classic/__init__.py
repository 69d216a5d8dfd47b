"""The priorities of the classic scheduler. Each scores from 0 to 10."""

MAX_PRIORITY = 10
