class InputError(Exception):
    """Something the user can fix. The message names the cause and the cure."""
