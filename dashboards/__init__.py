"""The dashboard's templates and static files."""
