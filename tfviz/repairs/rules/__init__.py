"""The built-in repairs, each with the defects that it mends. They are found without registration."""
