"""What the steps write, as types. Reading a result needs none of the code that computed it."""
