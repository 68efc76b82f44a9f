"""What a column of a text file holds, decided from all its cells: numbers or words."""

from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from cgpdg.core.arrays import Bools
from cgpdg.core.dates import DIGITS
from cgpdg.core.errors import CellError
from cgpdg.core.names import tells_time
from cgpdg.core.variables import Continuous, Discrete, Variable
from cgpdg.tables.arrow import all_bytes
from cgpdg.tables.encoder import categorical, has_text_states
from cgpdg.tables.io.missing import WORDS, Marks
from cgpdg.tables.io.open_table import Hints
from cgpdg.tables.numerals import DECORATED, EXACT, PLAIN, Notation, given_numbers, is_number, parsed, synonyms
from cgpdg.tables.styles import spelled_like

_FEW_WORDS = 5
_MANY_WORDS = 30
_MANY_NUMBERS = 20
_REPEATS = 3  # of each value on average, which measurements in a short file seldom reach
_SIGNS_OF_CODES = r"^0[0-9]", r"^\+", r"^[0-9]+[eE][0-9]+$", r"^-?[0-9]{16}", r"\.[0-9]$", r"\.[0-9]+0$"


class TextColumn:
    """One column's cells as values. `bare` are its first cells that have no quotes."""

    def __init__(
        self,
        name: str,
        variables: Mapping[str, Variable],
        hints: Hints,
        notation: Notation,
        bare: Iterable[str],
        has_quotes: bool,
    ) -> None:
        self.name = name
        self._variable = variable = variables.get(name)
        self._notation = notation
        self._is_used = variable is not None or not variables
        self.marks = Marks(name, hints.missing, has_quotes and set(bare) <= {"", *WORDS, *(hints.missing or ())})
        self.is_named_text = name in hints.text
        self._is_known_text = self.is_named_text and not isinstance(variable, Continuous)
        if isinstance(variable, Discrete) and has_text_states(variable):
            self._is_known_text = True
            self.marks.has_states = True
            self.marks.values = {(w, q) for w in WORDS if variable.find(w) is not None for q in (False, True)}
        self._is_known_text |= isinstance(variable, Continuous) and variable.dates not in (None, DIGITS)
        self._type = pa.float64() if isinstance(variable, Continuous) and not self._is_known_text else pa.string()
        self._examples = pa.array([], pa.string())
        self._synonyms: dict[str, str] = {}
        self._n_numbers = self._n_words = 0
        self._numbers: set[float] = set()
        self._first_word = 0, ""
        self._is_whole = True
        self.has_gaps = self._is_decorated = False
        self._signs: set[str] = set()
        self._may_be_codes = variable is None and not tells_time(name)
        self._largest = 0.0

    @property
    def reads_numbers(self) -> bool:
        """Whether cells that are all plain numbers would be taken as just those."""
        return self._is_used and not self._is_known_text and self.marks.given is None

    def tally(self, cells: pa.Array, quoted: Bools | None, start: int, as_typed: bool) -> pa.Array | None:
        """Count some more cells, which begin at row `start`. Gives their numbers, if that is all that they hold."""
        words = self.marks.neighbours
        filled = self.marks.among_numbers(cells, quoted, start)
        self.has_gaps |= filled.null_count > 0
        if self._is_known_text or len(words) > _FEW_WORDS or (words and not _has_digits(cells)):
            if len(words) < _MANY_WORDS:
                words.update(filled.unique().drop_null()[:_MANY_WORDS].to_pylist())
            self._n_words += len(filled) - filled.null_count
            return None
        plain, values = self._parsed(filled, start) if self._seems_numeric(filled) else (filled, parsed(filled))
        if (some := values) is None:
            is_word = pc.invert(pc.match_substring_regex(plain, PLAIN))
            found = cells.filter(is_word)
            if not self._n_words:
                self._first_word = start + pc.index(is_word, True).as_py(), found[0].as_py()
                self._is_decorated = not pc.match_substring_regex(found[:200], DECORATED).false_count
            self._n_words += len(found)
            words.update(found.unique()[:_MANY_WORDS].to_pylist())
            some = pc.if_else(is_word, None, plain).cast(pa.float64())
        self.has_gaps |= plain.null_count > 0
        self._n_numbers += len(some) - some.null_count
        if len(self._numbers) <= _MANY_NUMBERS:
            self._numbers.update(some.drop_null()[:2000].unique().to_pylist())
        if self._is_whole and values is not None:
            text = all_bytes(plain.drop_null())
            self._is_whole = not any(mark in text for mark in b".eEiInN")
            self._largest = max(self._largest, pc.max(pc.abs(values)).as_py() or 0)
        if values is not None and not self._is_used:
            self._signs.update(sign for sign in _SIGNS_OF_CODES if pc.match_substring_regex(plain, sign).true_count)
        elif values is not None and self._is_whole and (as_typed or self._may_be_codes) and _are_padded(plain):
            self._signs.add(_SIGNS_OF_CODES[0])
        return values

    def settle(self, as_typed: bool) -> str:
        """Choose the type, and give any notice on it. A stray word among numbers is an error, if they are used."""
        words = self.marks.neighbours
        is_free = self._is_used and self._variable is None and not self._is_known_text
        is_continuous = isinstance(self._variable, Continuous) and not self._is_known_text
        # Categories such as 1, 2 and "more" are not slips among measurements.
        are_slips = len(self._numbers) > _MANY_NUMBERS or self._n_words <= max(1, self._n_numbers // 100)
        has_strays = len(words) <= _FEW_WORDS and self._n_numbers >= 2 * self._n_words and are_slips
        row, word = self._first_word
        if self._n_words and (is_continuous or (is_free and has_strays)):
            remedy = f" If it marks a gap, use --missing {word!r}, or missing=[{word!r}] in Python."
            remedy += "" if is_continuous else f" If the column is not numeric, {as_text(self.name)}."
            raise CellError(
                row, self.name, f"{word!r} is not a number. Give a number, or leave the cell empty.{remedy}"
            )
        recur = len(self._numbers) <= _MANY_NUMBERS and self._n_numbers >= _REPEATS * len(self._numbers)
        if is_free and recur and self._notation.has_doubtful_commas(self.name) and _are_choices(self._numbers):
            self.marks.is_text = True
            self._type = pa.string()
            cause = "a few answers with commas recur, so it is read as text"
            return (
                f"in column {self.name!r}, {cause}. If they are numbers, use --decimal ',', or decimal=',' in Python."
            )
        self.marks.is_text = self._is_known_text or self._n_words > 0
        is_code = _are_codes(self._signs, self._is_whole) and (self._is_whole or as_typed or not self._is_used)
        is_code |= self._is_whole and self._largest >= 2.0**63
        if self.marks.is_text or (is_code and (as_typed or not is_continuous)):
            self._type = pa.string()
        else:
            self._type = pa.int64() if self._is_whole and self._n_numbers and not is_code else pa.float64()
        if not is_free:
            return ""
        if self._is_decorated and len(words) > _FEW_WORDS:
            cause = f"cells such as {word!r} are not plain numbers, so it is read as text"
            return f"in column {self.name!r}, {cause}. To use its numbers, remove the units and signs."
        self._synonyms = synonyms([*sorted(words), *(f"{number:g}" for number in self._numbers)])
        pairs = ", ".join(f"{word!r} as {state!r}" for word, state in self._synonyms.items())
        return pairs and f"in column {self.name!r}, took {pairs}. To keep them apart, {as_text(self.name)}."

    def values(self, cells: pa.Array, quoted: Bools | None, start: int, numbers: pa.Array | None) -> pa.Array:
        """The cells in the column's type, with null for the missing. `numbers` is what `tally` gave, if it is known."""
        if self._type == pa.string() and not self._is_used:
            return cells
        if self._is_known_text or self.marks.is_text:
            cells = self.marks.among_words(cells, quoted, start)
            for word, state in self._synonyms.items():
                cells = pc.if_else(pc.equal(cells, word), state, cells)
            return cells if self.marks.is_text else categorical(cells)  # with no survey, they go straight to a model
        if numbers is None or self._type == pa.string() or self._largest >= EXACT:
            plain, numbers = self._parsed(self.marks.among_numbers(cells, quoted, start), start)
            if numbers is None or self._type == pa.string():  # the encoder judges these
                return plain
            if self._type == pa.int64():
                return pc.if_else(numbers.is_valid(), pc.ascii_ltrim(plain, "+"), None).cast(self._type)
        return numbers.cast(self._type)

    def spelled(self, cells: pa.Array, values: pa.Array, new: pa.Array) -> pa.Array:
        """New values as the column would write them. `cells` are some of its own, which stand for `values`."""
        if self._is_known_text or (numbers := parsed(new)) is None:
            return new.cast(pa.string())
        if len(examples := cells.filter(values.is_valid())) >= min(len(self._examples), _MANY_NUMBERS):
            self._examples = examples
        mark = self._notation.mark(self.name, self._examples) or self._notation.shared_mark or "."
        is_continuous = isinstance(self._variable, Continuous)
        text = spelled_like(self._examples, numbers.to_numpy(), mark, may_round=is_continuous)
        if is_continuous:
            return text
        # A state is copied from a cell that has it.
        own = cells.take(pc.index_in(new, values))
        return pc.coalesce(own, pc.if_else(pc.less(pc.abs(numbers), EXACT), text, new.cast(pa.string())))

    def _parsed(self, cells: pa.Array, start: int) -> tuple[pa.Array, pa.Array | None]:
        """The cells as programs write numbers, and as doubles unless some are words. Both lack the given marks."""
        plain, numbers = self._notation.plain(self.name, cells, start) if self._is_used else (cells, parsed(cells))
        if numbers is None or not self.marks.given or not self._is_used:
            return plain, numbers
        is_missing = pc.is_in(numbers, given_numbers(self.marks.given))
        return pc.if_else(is_missing, None, plain), pc.if_else(is_missing, None, numbers)

    def _seems_numeric(self, cells: pa.Array) -> bool:
        """Whether most cells so far are numbers, or else most of these next ones."""
        if self._variable is not None or self._n_numbers > self._n_words:
            return True
        some = cells.drop_null()[:200].to_pylist()
        return 2 * sum(map(is_number, some)) >= len(some)


def _are_padded(numerals: pa.Array) -> bool:
    """Whether a whole number has a leading zero. A pattern would take several times as long."""
    return bool(pc.and_(pc.starts_with(numerals, "0"), pc.greater(pc.binary_length(numerals), 1)).true_count)


def _are_codes(signs: set[str], is_whole: bool) -> bool:
    """Whether cells lose their meaning as numbers: 007, +34605, 1E5, a long ID among fractions, or 1.1 and 1.10."""
    padded, signed, exponent, long, short_fraction, trailing_zero = (sign in signs for sign in _SIGNS_OF_CODES)
    return padded or exponent or (signed if is_whole else long) or (short_fraction and trailing_zero)


def _are_choices(numbers: set[float]) -> bool:
    """Whether each could be one or two choices in rising order, as 1,3 could. Halves alone are a scale."""
    pairs = [f"{number:.6f}".rstrip("0").split(".") for number in numbers if number % 1 > 0]
    return all(len(a) == len(b) == 1 and a < b for a, b in pairs) and any(b != "5" for _, b in pairs)


def _has_digits(cells: pa.Array) -> bool:
    text = all_bytes(cells)
    return any(digit in text for digit in b"0123456789")


def as_text(name: str) -> str:
    """The remedy for a column that was wrongly interpreted."""
    return f"name the column in --text, or text=[{name!r}] in Python"
