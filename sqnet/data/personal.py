"""Columns that say who a patient is. Their values must never be stored as categories."""

import re
from collections.abc import Sequence

from sqnet.driver.columns import tokens
from sqnet.graph.errors import InputError
from sqnet.graph.reader import Reader

#: Words that mark such a column wherever they stand in its name.
_ANYWHERE = {
    *("surname", "forename", "lastname", "firstname", "fullname", "username", "initials"),
    *("email", "mail", "phone", "telephone", "address", "street", "postcode", "zipcode"),
    *("nachname", "vorname", "apellido", "apellidos", "cognome", "prénom", "prenom"),
}
#: People, and kinds of their names. Alone or beside "name", these mark such a column too.
_PEOPLE = {
    *("doctor", "physician", "clinician", "surgeon", "consultant", "nurse", "radiologist", "gp"),
    *("contact", "guardian", "kin", "owner", "client", "user", "nom", "nombre"),
}
_NAMED = _PEOPLE | {"patient", "subject", "participant", "person", "mother", "father", "pt"}
_NAMED |= {"first", "last", "middle", "full", "family", "given", "maiden", "sur"}
#: An e-mail address, or a title before a name.
_PERSON = re.compile(r"\S+@\S+\.\w+|^(Mr|Mrs|Ms|Miss|Dr|Prof)\.? [A-Z]")
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "0", "1"}


def is_personal(name: str | None, texts: Sequence[str]) -> bool:
    """By the name of a column of words, or by its distinct ``texts``."""
    if all(text.casefold() in _ANSWERS for text in texts):
        return False
    words = set(tokens(name))
    named = bool(words & {"name", "names"} and words & _NAMED)
    by_name = named or words & _ANYWHERE or (words and words <= _PEOPLE | {"name"})
    return bool(by_name) or any(map(_PERSON.search, texts))


def check_anonymous(reader: Reader) -> None:
    """Refuse to pass on a model of format 1 that holds such values. It cannot run without them."""
    for feature in reader.columns or ():
        categories, name = feature.get("categories"), feature.get("name")
        if categories and not feature.get("kept") and is_personal(name, categories):
            raise InputError(
                f"the model holds the values of the column {name or feature['number']!r}, which "
                "identify people, and whatever is made from it would too; train it again"
            )
