"""What a plugin is made of: rules that filter and score nodes, and the means to explain a refusal."""
