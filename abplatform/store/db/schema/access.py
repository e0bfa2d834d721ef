"""Keys, signed-in browsers, and users who were forgotten. A mark is a hash of a user's id."""

from sqlalchemy import (
    BigInteger,
    Column,
    Table,
)

from abplatform.store.db.schema.columns import Label, key, metadata, required

keys = Table(
    "keys",
    metadata,
    key("digest"),
    required("name"),
    required("role"),
    required("created_at", BigInteger),
    Column("revoked_at", BigInteger),
    Column("expires_at", BigInteger),  # only the key behind a sign-in link has one
    Column("minted_by", Label),  # the digest of the key that was traded for a bound one
    Column("owner", Label),  # a bound key's user, until they are forgotten; or who used a link
    Column("allowed_until", BigInteger),  # its user may claim one more key before then
)

# Whose a bound key is.
key_marks = Table("key_marks", metadata, key("mark"), key("key_digest"))

forgotten = Table("forgotten", metadata, key("at", BigInteger), key("mark"))

# Single-use sign-in links, and the cookies of signed-in browsers.
passes = Table(
    "passes",
    metadata,
    key("digest"),
    required("kind"),
    Column("key_digest", Label),
    required("expires_at", BigInteger),
)
