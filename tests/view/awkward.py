"""A model whose names mean something to HTML, DOT, Matplotlib, an address or a JavaScript object."""

from cgpdg import Categorical, Gaussian, Network

MARKUP = "<b>a</b> & \"b\" 'c'"
ESCAPES = r"C:\New\\ $x^$ #50%+"
STATES = ["<i>5</i>", "a=b&c", "Zürich", "$_$"]


def awkward():
    return Network(
        {
            MARKUP: Categorical(STATES, [0.1, 0.2, 0.3, 0.4]),
            "__proto__": Categorical([1, "1"], [[0.9, 0.1], [0.2, 0.8], [0.5, 0.5], [0.5, 0.5]], [MARKUP]),
            ESCAPES: Gaussian([0, 3], 1, parents=["__proto__"]),
        }
    )
