"""Columns that say who a patient is. Their values must never be stored as categories."""

import re
from collections.abc import Sequence

from sqnet.driver.columns import tokens
from sqnet.graph.errors import InputError
from sqnet.graph.reader import Reader

#: Words that mark such a column wherever they stand in its name.
_ANYWHERE = {
    *("surname", "forename", "lastname", "firstname", "fullname", "username", "email"),
    *("nachname", "vorname", "apellido", "apellidos", "cognome", "prénom", "prenom"),
}
#: Words that do so at its end: "home address" and "phone number", but not "street drugs".
_LAST = {"mail", "phone", "telephone", "address", "street", "postcode", "zipcode", "initials"}
#: Words that head a column of people alone, and those that do so beside "name".
_PEOPLE = {"doctor", "physician", "clinician", "surgeon", "consultant", "nurse", "radiologist"}
_PEOPLE |= {"gp", "nom", "nombre", "name"}
_NAMED = (_PEOPLE - {"name"}) | {
    *("patient", "pt", "subject", "participant", "person", "client", "user", "owner", "contact"),
    *("mother", "father", "guardian", "kin"),
    *("first", "last", "middle", "full", "family", "given", "maiden", "sur"),
}
#: An e-mail address, or a title before a name.
_PERSON = re.compile(r"\S+@\S+\.\w+|^(Mr|Mrs|Ms|Miss|Dr|Prof)\.? [A-Z]")
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "0", "1"}


def has_personal_name(name: str | None) -> bool:
    words = [word for word in tokens(name) if not (word.isdigit() or word in ("no", "number"))]
    named = "name" in words and not _NAMED.isdisjoint(words)
    return named or not (_ANYWHERE.isdisjoint(words) and _LAST.isdisjoint(words[-1:]))


def is_personal(name: str | None, texts: Sequence[str]) -> bool:
    """By the name of a column of words, or by its distinct ``texts``."""
    if all(text.casefold() in _ANSWERS for text in texts):
        return False
    words = set(tokens(name))
    people = bool(words) and words <= _PEOPLE
    return people or has_personal_name(name) or any(map(_PERSON.search, texts[:1000]))


def check_anonymous(reader: Reader) -> None:
    """Refuse to pass on a model of format 1 that holds such values. It cannot run without them."""
    for feature in reader.columns or ():
        categories, name = feature.get("categories"), feature.get("name")
        if categories and not feature.get("kept") and is_personal(name, categories):
            raise InputError(
                f"the model holds the values of the column {name or feature['number']!r}, which "
                "identify people, and whatever is made from it would too; train it again"
            )
