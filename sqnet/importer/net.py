"""Terms with their users, so that a pass can put one in the place of another."""

from collections.abc import Iterator

import numpy as np

from sqnet.graph.activations import Activation
from sqnet.graph.ops import Constant, Linear, Operator
from sqnet.importer.terms import Affine, Padding, Pick, Term, ordered


class Net:
    def __init__(self, output: Term) -> None:
        #: The user of the output, which so has one like every other term.
        self.end = output.then(None)
        #: A term that reads another twice is listed twice.
        self.users: dict[Term, list[Term]] = {}
        self._attach(self.end)

    @property
    def output(self) -> Term:
        return self.end.inputs[0]

    def having(self, kind: type, *, backwards: bool = False) -> Iterator[Term]:
        """The terms of this kind now, but for those that are replaced before their turn."""
        terms = [term for term in ordered(self.end) if isinstance(term.op, kind)]
        return (term for term in (reversed(terms) if backwards else terms) if term in self.users)

    def has_one_user(self, term: Term) -> bool:
        return len(self.users[term]) == 1

    def replace(self, old: Term, new: Term) -> None:
        """Make the users of ``old`` read ``new``, which may itself read ``old``."""
        readers, self.users[old] = self.users[old], []
        self._attach(new)
        for reader in readers:
            reader.inputs[reader.inputs.index(old)] = new
            self.users[new].append(reader)
        unused = [old]
        while unused:
            term = unused.pop()
            if term in self.users and not self.users[term]:
                del self.users[term]
                for source in term.inputs:
                    self.users[source].remove(term)
                unused += term.inputs

    def _attach(self, last: Term) -> None:
        if last in self.users:
            return
        self.users[last], waiting = [], [last]
        while waiting:
            term = waiting.pop()
            for source in term.inputs:
                if source not in self.users:
                    self.users[source] = []
                    waiting.append(source)
                self.users[source].append(term)


def never_negative(output: Term) -> bool:
    """Whether signs alone show that no input makes ``output`` negative."""
    known: dict[Term, bool] = {}
    for term in ordered(output):
        inputs = all(known[source] for source in term.inputs)
        match term.op:
            case Activation() as activation:
                known[term] = activation.never_negative
            case Linear(weight=scale, bias=shift) | Affine(scale=scale, shift=shift):
                known[term] = inputs and np.min(scale) >= 0 and np.min(shift) >= 0
            case Constant(values=values):
                known[term] = values.min() >= 0
            case Padding(fill=fill):
                known[term] = inputs and (isinstance(fill, str) or fill >= 0)
            case op:
                known[term] = inputs and isinstance(op, Operator | Pick)
    return bool(known[output])
