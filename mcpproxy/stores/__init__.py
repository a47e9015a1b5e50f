"""What is kept between runs: config, secrets, approvals, pins, logins, catalogs and activity."""
