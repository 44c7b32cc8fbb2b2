"""The commands read history through the Kubernetes API with this, when they have no store of their own."""
