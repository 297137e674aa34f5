"""What the importers of all sources share: their result, its origins, and its verification."""
