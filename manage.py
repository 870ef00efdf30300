#!/usr/bin/env python
from study.management.main import main

if __name__ == "__main__":
    main()
