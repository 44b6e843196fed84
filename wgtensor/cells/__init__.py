"""The mutable side: a tensor is a cell that holds an immutable value, or a view of one."""
