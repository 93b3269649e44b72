"""Its presence puts this folder, and so `ranks`, on the path of the tests in the folders below."""
