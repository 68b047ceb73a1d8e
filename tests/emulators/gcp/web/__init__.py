"""HTTP as Google's front end implements it: routing, validation, uploads, faults."""
