"""Weekly early warning with explanations (Macis and colleagues, 2024).

Only ``network``, ``training`` and ``model`` import JAX.
"""
