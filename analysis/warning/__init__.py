"""Weekly early warning with explanations (Macis and colleagues, 2024).

Only ``network``, ``heads``, ``training`` and ``model`` import JAX.
"""
