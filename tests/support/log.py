"""LOG as a test reads it."""

from asched.bus.formats import MARK, decode_entry


class StoredLog:
    """Keeps each entry that it has seen, also once that is trimmed."""

    def __init__(self, outside):
        self.entries = []
        """Each with its position."""
        self.missed = 0
        """How many were trimmed before they were seen."""
        self._outside, self._seen, self._position = outside, 0, 0

    def read(self):
        stored = self._outside.stored("LOG")
        for position, _, data in stored[self._seen :]:
            self._seen += 1
            if position <= self._position:  # Seen before a rewind.
                continue
            self.missed += position - self._position - 1
            self._position = position
            if data.startswith(MARK):
                self.entries.append((position, decode_entry(data)))
        return self.entries

    def rewind(self, kept_through, goes_on_after):
        """LOG has lost its tail. It goes on after a later position if a recovery has started it anew."""
        self.entries[:] = [each for each in self.entries if each[0] <= kept_through]
        self._seen, self._position = 0, goes_on_after
        self._outside.forget()

    def records(self, kind):
        return [record for _, entry in self.read() for record in entry.records if isinstance(record, kind)]

    def terms(self, writer):
        """The first entry of each run of one author's entries."""
        entries = [entry for _, entry in self.entries if entry.writer == writer]
        return [new for old, new in zip([None, *entries], entries, strict=False) if not old or old.author != new.author]
