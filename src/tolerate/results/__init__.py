"""What commands answer: findings, reports, plans and the undo record."""
