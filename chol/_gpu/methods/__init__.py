"""The ways to factor, solve and invert. Each adds its steps to a plan, and knows only lower triangles."""
