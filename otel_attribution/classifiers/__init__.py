"""Small multilingual classifiers of tool results, tool names, replies and users' messages."""
