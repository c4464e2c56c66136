"""Global models, fitted to all of a job's series jointly."""
