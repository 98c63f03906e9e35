"""What Colab and Kaggle provide: their modules and their folders."""
