"""What all text formats share: cutting a stream into records, in blocks that need not start at one."""
