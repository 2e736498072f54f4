"""Loading data onto devices, and using more than one."""
