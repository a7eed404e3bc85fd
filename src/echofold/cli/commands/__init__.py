"""One file a command, with a function of the same name. A folder is a group of commands."""
