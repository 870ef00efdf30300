"""Opening, monitoring and closing a study, and paying its participants."""
