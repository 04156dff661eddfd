"""The owner's key. It gives each name its token, and remembers the names for the way back. See docs/file-format.md.

A token is a keyed hash, so without the key a guess at a name cannot be checked, and its length says nothing.
"""

from __future__ import annotations

import hmac
import json
import os
import secrets
from pathlib import Path

import platformdirs

from snapdiff.errors import SnapdiffError
from snapdiff.model.name_patterns import ROLES
from snapdiff.storage.writer import discard, draft_path, whole_file

_PATH_VARIABLE = "SNAPDIFF_KEY"
_FORMAT, _VERSION = "snapdiff-key", 1
_SECRET_BYTES = 32


class Key:
    """A secret, and the table from tokens back to names, kept in one file."""

    def __init__(self, path: Path, secret: bytes, names: dict[str, str], is_new: bool) -> None:
        self.path, self.names, self.is_new = path, names, is_new
        self._secret, self._unsaved = secret, dict[str, str]()

    @classmethod
    def open(cls, given: Path | None, may_create: bool) -> Key:
        """Read the key at `given` or at the default path, first creating it if that is needed and allowed."""
        path = given or Path(
            os.environ.get(_PATH_VARIABLE) or platformdirs.user_config_path("snapdiff", False) / "redaction.key"
        )
        try:
            is_new = may_create and not path.exists() and _create(path)
            heading, *entries = path.read_text(encoding="ascii").splitlines()
            facts = json.loads(heading)
            if facts["format"] == _FORMAT and facts["version"] > _VERSION:
                raise SnapdiffError(f"{path} is a key of a later version than {_VERSION}. Upgrade snapdiff.")
            if facts["format"] != _FORMAT or len(secret := bytes.fromhex(facts["secret"])) != _SECRET_BYTES:
                raise ValueError(path)
        except FileNotFoundError:
            raise SnapdiffError(f"{path} does not exist. Name the key that made the copies with --key.") from None
        except OSError as error:
            raise SnapdiffError(f"{path} cannot be used: {error.strerror}. Name another place with --key.") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise SnapdiffError(f"{path} is not a snapdiff key, and is left alone. Name another with --key.") from None
        return cls(path, secret, dict(filter(None, map(_entry, entries))), is_new)

    def digest(self, text: str) -> str:
        """Return a short keyed hash of a text."""
        return hmac.new(self._secret, text.encode(errors="surrogatepass"), "sha256").hexdigest()[:12]

    def token(self, name: str) -> str:
        """Return the token that replaces a name, and remember the name.

        Its suffix encodes the roles that the name fits.
        """
        letters = "".join(role.letter for role in ROLES if role.fits(name))
        token = f"x_{self.digest(name)}{'_' * bool(letters)}{letters}"
        if token not in self.names:
            self.names[token] = self._unsaved[token] = name
        return token

    def save(self) -> None:
        """Append the new names to the file.

        It is never rewritten, so that neither a crash nor another snapdiff can lose the secret.
        """
        lines = "".join(f"\n{json.dumps(entry)}" for entry in self._unsaved.items())
        try:
            with open(self.path, "ab", buffering=max(len(lines), 2)) as file:
                file.write(lines.encode())
        except OSError as error:
            raise SnapdiffError(
                f"{self.path} cannot be written: {error.strerror}. Name another place with --key."
            ) from None
        self._unsaved.clear()


def _entry(line: str) -> tuple[str, str] | None:
    try:
        token, name = json.loads(line)
    except (ValueError, TypeError, RecursionError):  # cut off; the next copy that has the name adds it again
        return None
    return str(token), str(name)


def _create(path: Path) -> bool:
    """Create a key file, and return whether this process made it. If two start at once, both use the first key."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    whole = draft_path(str(path))
    with whole_file(whole, draft_path(str(path))) as file:
        file.write(
            json.dumps({"format": _FORMAT, "version": _VERSION, "secret": secrets.token_hex(_SECRET_BYTES)}).encode()
        )
    try:
        os.link(whole, path)
    except FileExistsError:
        return False
    except OSError:  # a file system without links
        os.rename(whole, path)
    finally:
        discard(whole)
    return True
