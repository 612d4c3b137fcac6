"""From a user's table to the arrays that an audit takes."""
