"""The steps of the workflow, one file each."""
