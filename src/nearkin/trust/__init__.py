"""When to believe an answer: rejection, margins, the domain and explanations."""
