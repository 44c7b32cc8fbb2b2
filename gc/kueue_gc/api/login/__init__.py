"""Reading a kubeconfig, and the two ways to log in that need more than reading. `api.credentials` uses them."""
