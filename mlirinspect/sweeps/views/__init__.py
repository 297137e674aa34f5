"""A sweep as terminal text, JSON, an index page and JUnit XML."""
