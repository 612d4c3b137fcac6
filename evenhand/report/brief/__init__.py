"""The brief: what a reader needs in order to decide. Pages, documents and the terminal all show the same one."""
